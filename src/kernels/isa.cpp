#include "kernels/isa.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>

#include "base/error.hpp"
#include "base/text.hpp"
#include "kernels/simd/microkernel.hpp"

namespace tindra::kernels {
namespace {

// Highway's own detection lives in libhwy, which a built Tindra must not need.
std::vector<Isa> detect_isas() {
  std::vector<Isa> found = {Isa::kBaseline};
#if defined(__x86_64__)
  const auto add_if = [&](Isa isa, Isa below, bool supported) {
    if (supported && found.back() == below) found.push_back(isa);
  };
  add_if(Isa::kSse4, Isa::kBaseline, __builtin_cpu_supports("sse4.2"));
  add_if(Isa::kAvx2, Isa::kSse4,
         __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"));
  add_if(Isa::kAvx512, Isa::kAvx2,
         __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
             __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"));
#elif defined(__aarch64__)
  found = {Isa::kNeon};
#elif defined(__wasm__)
  found = {Isa::kWasm};
#endif
  return found;
}

// No machine that runs the tests need have the instruction, so the kernel proves itself before its first use.
[[maybe_unused]] bool byte_products_are_right() {
  constexpr Index kRows = 9;
  constexpr Index kColumns = kMaxPanelWidth;
  const auto a = [](Index i) { return static_cast<std::uint8_t>(255 - 7 * i); };
  const auto b = [](Index i) { return static_cast<std::int8_t>(127 - 2 * i); };
  std::array<float, kRows> rows{};
  std::array<float, kColumns> panel{};
  std::array<float, kRows * kColumns> sums{};
  for (Index i = 0; i < 4 * kRows; ++i) reinterpret_cast<std::uint8_t*>(rows.data())[i] = a(i);
  for (Index i = 0; i < 4 * kColumns; ++i) reinterpret_cast<unsigned char*>(panel.data())[i] = b(i);
  multiply_panel({.rows = kRows,
                  .columns = kColumns,
                  .a = {rows.data(), 1},
                  .depth = 1,
                  .panel = panel.data(),
                  .c = {sums.data(), kColumns},
                  .integers = {Arithmetic::kQuads}});
  for (Index at = 0; at < kRows * kColumns; ++at) {
    std::int32_t expected = 0;
    for (Index i = 0; i < 4; ++i) expected += a(at / kColumns * 4 + i) * b(at % kColumns * 4 + i);
    if (std::bit_cast<std::int32_t>(sums[at]) != expected) return false;
  }
  return true;
}

std::atomic<Isa>& chosen_isa() {
  static std::atomic<Isa> isa = [] {
    const char* wanted = std::getenv("TINDRA_ISA");
    if (wanted == nullptr || *wanted == '\0') return available_isas().back();
    for (const Isa candidate : available_isas()) {
      if (name_of(candidate) == wanted) return candidate;
    }
    fail(ErrorCode::kInvalidArgument, "TINDRA_ISA is '{}', but this machine has {}", printable(wanted),
         join(available_isas(), ", ", [](Isa available) { return name_of(available); }));
  }();
  return isa;
}

}  // namespace

std::string_view name_of(Isa isa) {
  constexpr std::array<std::string_view, 6> kNames = {"baseline", "sse4", "avx2", "avx512", "neon", "wasm"};
  return kNames.at(static_cast<std::size_t>(isa));
}

const std::vector<Isa>& available_isas() {
  static const std::vector<Isa> isas = detect_isas();
  return isas;
}

Isa active_isa() { return chosen_isa().load(std::memory_order_relaxed); }

void set_active_isa(Isa isa) {
  TINDRA_ASSERT(std::ranges::count(available_isas(), isa) == 1);
  chosen_isa() = isa;
}

bool has_byte_products() {
#if defined(__x86_64__)
  if (active_isa() != Isa::kAvx512 || !__builtin_cpu_supports("avx512vnni")) return false;
  static const bool is_right = byte_products_are_right();
  return is_right;
#else
  return false;
#endif
}

Index cache_bytes() {
  static const Index bytes = [] {
    Index reported = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return reported > 0 ? std::clamp<Index>(reported, Index{256} << 10U, Index{2} << 20U) : Index{512} << 10U;
  }();
  return bytes;
}

}  // namespace tindra::kernels
