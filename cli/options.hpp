#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "parser/parser.hpp"
#include "tindra/session.hpp"
#include "tools/budget.hpp"
#include "tools/inputs/inputs.hpp"
#include "tools/outputs.hpp"

namespace tindra::cli {

// The members in which a command keeps the paths that it is given.
struct NamedFiles {
  std::vector<const std::filesystem::path*> read;
  std::vector<std::filesystem::path*> models;
  std::vector<std::vector<std::filesystem::path>*> model_lists;
  const InputOptions* inputs = nullptr;
  std::vector<std::pair<OutputKind, const std::filesystem::path*>> written;

  // Once the command line has been parsed, in this order.
  void find_models() const;  // Puts the model's file in the place of each folder.
  void require_safe() const;
};

// Where a command declares what it takes. `names` reads "-o,--output". A target keeps its value if nothing is given.
// A path is one to be read unless it is declared as an output.
class Options {
 public:
  using Store = std::function<void(const std::string&)>;

  Options(CommandSpec& spec, NamedFiles& files) : spec_(spec), files_(files) {}

  void argument(std::string name, std::filesystem::path& target, std::string help);  // Positional and required.

  // A model's file, or a folder with one. Under a positional name it is required.
  void model(std::string names, std::string value_name, std::filesystem::path& target, std::string help);
  void more_models(std::string name, std::vector<std::filesystem::path>& target, std::string help);

  void flag(std::string names, bool& target, std::string help);
  void path(std::string names, std::string value_name, std::filesystem::path& target, std::string help);
  void list(std::string names, std::string value_name, std::vector<std::string>& target, std::string help);  // A,B
  void number(std::string names, std::string value_name, double& target, std::string help);  // Finite, not negative.
  void integer(std::string names, std::int64_t& target, std::int64_t lowest, std::int64_t highest, std::string help);

  // A path to be written.
  void output(std::string names, std::string value_name, OutputKind kind, std::filesystem::path& target,
              std::string help);
  void written_model(OutputKind kind, std::filesystem::path& target, std::string help);  // OUT or -o, and required.

  // -o for a command whose result is a report: a .json file or, if the command has a `page`, an .html one.
  void saved_result(std::filesystem::path& json, std::filesystem::path* page = nullptr);

  // Any other kind. An Error from `store` gains the option's name.
  void add(std::string names, std::string value_name, std::string help, Store store, Occurs occurs = Occurs::kOptional);

  void footer(std::string text) { spec_.footer = std::move(text); }  // Ends the command's help.

  // The options that mean the same in every command.
  void json(bool& target);
  void threads(int& target);
  void disabled_rules(std::vector<std::string>& target);
  void preparation(SessionOptions& target);  // --backend, --exclude-ops, --disable
  void engine(SessionOptions& target);       // Those, --precision, --device, --max-batch and --memory-limit.
  void session(SessionOptions& target);      // Those and --threads.
  void shapes(ShapeChoices& target);         // --shape, --dim
  void inputs(InputOptions& target);         // Those, -i and --seed.
  void samples(InputOptions& target);        // The same, with --data in the place of -i.
  void budget(Budget& target);               // --min-cosine, --min-top1, --max-error

 private:
  void input_files(std::string names, std::string value_name, InputOptions& target, std::string help);

  CommandSpec& spec_;
  NamedFiles& files_;
};

}  // namespace tindra::cli
