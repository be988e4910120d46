# Every library comes from the system's packages. `make setup` installs them on Debian and Ubuntu.

if(EMSCRIPTEN)
  set(header_search PATHS /usr/local/include /usr/include NO_CMAKE_FIND_ROOT_PATH)
endif()

function(tindra_find_header variable header package)
  find_path(${variable} ${header} ${header_search})
  if(NOT ${variable})
    message(FATAL_ERROR "<${header}> was not found. Run `make setup`, or install the package ${package}.")
  endif()
  if(EMSCRIPTEN)
    # The C library's headers lie beside these and must stay out of sight, so the compiler gets a folder of links.
    get_filename_component(folder ${header} DIRECTORY)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/headers)
    file(CREATE_LINK ${${variable}}/${folder} ${PROJECT_BINARY_DIR}/headers/${folder} SYMBOLIC)
    set(${variable} ${PROJECT_BINARY_DIR}/headers PARENT_SCOPE)
  endif()
endfunction()

if(EMSCRIPTEN)
  # The test for threads would have Emscripten compile a set of system libraries that nothing else needs.
  add_library(Threads::Threads INTERFACE IMPORTED)
else()
  find_package(Threads REQUIRED)
endif()

# Only Highway's headers are used, so that a built Tindra does not need libhwy.
tindra_find_header(TINDRA_HIGHWAY_INCLUDE hwy/highway.h libhwy-dev)
tindra_find_header(TINDRA_PROTOZERO_INCLUDE protozero/pbf_reader.hpp libprotozero-dev)
add_library(tindra_headers INTERFACE)
target_include_directories(tindra_headers SYSTEM INTERFACE ${TINDRA_HIGHWAY_INCLUDE} ${TINDRA_PROTOZERO_INCLUDE})

# Header-only for the same reason.
tindra_find_header(TINDRA_FMT_INCLUDE fmt/core.h libfmt-dev)
add_library(tindra_fmt STATIC cmake/fmt_library.cpp)
target_include_directories(tindra_fmt SYSTEM PUBLIC ${TINDRA_FMT_INCLUDE})
