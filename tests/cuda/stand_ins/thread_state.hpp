#pragma once

// What the driver's stand-in shares with a module that was compiled for the host.

namespace stand_in {

struct ThreadState {
  struct Index {
    unsigned x;
  };
  Index thread;
  Index block;
  float (*shuffle)(unsigned mask, float value, int distance);
};

struct Entry {
  int parameters;
  void (*call)(void* const* addresses);
};

}  // namespace stand_in
