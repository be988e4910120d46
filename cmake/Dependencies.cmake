# Every library comes from the system's packages. `make setup` installs them on Debian and Ubuntu.

function(tindra_find_header variable header package)
  find_path(${variable} ${header})
  if(NOT ${variable})
    message(FATAL_ERROR "<${header}> was not found. Run `make setup`, or install the package ${package}.")
  endif()
endfunction()

find_package(Threads REQUIRED)

# Only Highway's headers are used, so that a built Tindra does not need libhwy.
tindra_find_header(TINDRA_HIGHWAY_INCLUDE hwy/highway.h libhwy-dev)
tindra_find_header(TINDRA_PROTOZERO_INCLUDE protozero/pbf_reader.hpp libprotozero-dev)
add_library(tindra_headers INTERFACE)
target_include_directories(tindra_headers SYSTEM INTERFACE ${TINDRA_HIGHWAY_INCLUDE} ${TINDRA_PROTOZERO_INCLUDE})

# Header-only for the same reason.
tindra_find_header(TINDRA_FMT_INCLUDE fmt/core.h libfmt-dev)
add_library(tindra_fmt STATIC cmake/fmt_library.cpp)
target_include_directories(tindra_fmt SYSTEM PUBLIC ${TINDRA_FMT_INCLUDE})
