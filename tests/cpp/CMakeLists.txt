if(CMAKE_CROSSCOMPILING)
  # The system's archives are the host's, but Debian ships the sources too.
  set(BUILD_GMOCK OFF)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()

# What several test programs share.
add_library(test_support STATIC)
tindra_add_folders(test_support support)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC tindra_core GTest::gtest)
target_compile_definitions(test_support PUBLIC TINDRA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# One program for each other folder: test_graph, test_passes and so on.
file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES ON RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders CMakeLists.txt support)
if(TINDRA_BUILD_TOOLS)
  set(tools tindra_tools tindra_codecs)
else()
  list(REMOVE_ITEM folders bench formats tools verify)
endif()
foreach(folder IN LISTS folders)
  add_executable(test_${folder})
  tindra_add_folders(test_${folder} ${folder})
  target_link_libraries(test_${folder} PRIVATE test_support ${tools} tindra_headers GTest::gtest_main)
  # Tests spend their time in the engine, so optimising them would only slow the build.
  target_compile_options(test_${folder} PRIVATE -O0)
  add_test(NAME ${folder} COMMAND test_${folder} --gtest_brief=1)
endforeach()
