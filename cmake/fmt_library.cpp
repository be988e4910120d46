// Compiles fmt's out-of-line half from its own headers, so that what we ship needs no libfmt.so.
#include <fmt/format-inl.h>

#include <locale>

// format.h declares these `extern template`, and float formatting is only declared there.
template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl<char>(locale_ref) -> char;
