cmake_minimum_required(VERSION 3.22)
project(tindra VERSION 0.1.0 LANGUAGES CXX)

option(TINDRA_BUILD_CLI "Build the tindra program" ON)
option(TINDRA_BUILD_PYTHON "Build the Python module" OFF)
option(TINDRA_BUILD_TESTS "Build the C++ tests" OFF)
option(TINDRA_SELF_CONTAINED "Need no libpng, libjpeg or zlib at run time, as a wheel must" OFF)
set(TINDRA_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)
include(cmake/Sources.cmake)

# The engine. It needs only Highway, protozero and fmt, and at run time none of them.
add_library(tindra_core STATIC)
tindra_add_folders(tindra_core src/base src/tensor src/graph src/ops src/formats/onnx src/passes src/backends src/runtime)
target_include_directories(tindra_core PUBLIC include src)
target_link_libraries(tindra_core PUBLIC tindra_fmt Threads::Threads PRIVATE tindra_headers)
target_compile_definitions(tindra_core PRIVATE TINDRA_VERSION="${PROJECT_VERSION}")
tindra_add_kernels(tindra_core src/kernels)
# The reference operators judge whole networks, so their one hot loop is vectorised in every build.
set_source_files_properties(src/ops/nn/matrix_product.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O3)

# What the front ends share beyond the engine.
add_library(tindra_tools STATIC)
tindra_add_folders(tindra_tools src/formats/tensor_files src/formats/image src/tools)
target_link_libraries(tindra_tools PUBLIC tindra_core nlohmann_json::nlohmann_json PRIVATE tindra_codecs tindra_headers)
tindra_embed(tindra_tools default_upscale_model models/upscale/upscale3x.onnx)
foreach(part html css js)
  tindra_embed(tindra_tools report_page_${part} src/tools/report/page.${part})
endforeach()

if(TINDRA_BUILD_CLI)
  add_subdirectory(cli)
endif()
if(TINDRA_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TINDRA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
