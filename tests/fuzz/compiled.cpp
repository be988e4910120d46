// A .tindra file. Its checksums would hide all but the header from a fuzzer, so an input that is not meant as a whole
// file is the prepared sections: the graph's size in two bytes, the graph, and the weights.

#include <algorithm>

#include "harness.hpp"
#include "runtime/compiled/prepared.hpp"

void tindra::fuzzing::try_input(std::span<const std::byte> input) {
  if (input.size() < 2 || compiled::is_compiled(input)) return run_twice(Session::from_bytes(input, kOptions));
  const std::size_t claimed = std::to_integer<std::size_t>(input[0]) + 256 * std::to_integer<std::size_t>(input[1]);
  const std::size_t size = std::min(claimed, input.size() - 2);
  PreparedModel prepared = compiled::decode_prepared_copy(input.subspan(2, size), input.subspan(2 + size));
  run_twice(Session(std::make_shared<const Engine>(std::move(prepared), kOptions)));
}
