#pragma once

// Marks the public symbols. Everything else is hidden in the shared library.
#define TINDRA_API __attribute__((visibility("default")))
