#include "tindra/tindra.hpp"

namespace tindra {

const char* version() { return TINDRA_VERSION; }

}  // namespace tindra
