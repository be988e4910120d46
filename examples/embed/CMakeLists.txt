# A project of its own, built against an installed Tindra:
#   cmake -S examples/embed -B embed -DCMAKE_PREFIX_PATH=PREFIX && cmake --build embed
cmake_minimum_required(VERSION 3.22)
project(embed C CXX)

find_package(tindra 0.1 REQUIRED)

add_executable(upscale_cpp upscale.cpp)
target_link_libraries(upscale_cpp PRIVATE tindra::tindra)

add_executable(upscale_c upscale.c)
target_link_libraries(upscale_c PRIVATE tindra::tindra)
