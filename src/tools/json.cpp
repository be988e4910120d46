#include "tools/json.hpp"

#include <nlohmann/json.hpp>

namespace tindra {

std::string to_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace); }

}  // namespace tindra
