// What web/src/host.ts needs to know to run a new thread in a worker.

#include <pthread.h>

#include <cstddef>

namespace tindra::web {

extern "C" __attribute__((export_name("stackBottom"))) void* tindra_stack_bottom(pthread_t thread) {
  pthread_attr_t attributes;
  void* bottom = nullptr;
  std::size_t size = 0;
  pthread_getattr_np(thread, &attributes);
  pthread_attr_getstack(&attributes, &bottom, &size);
  return bottom;
}

}  // namespace tindra::web
