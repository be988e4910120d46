# Adds the .cpp files in and below each folder. The files of one folder compile as one unit, since parsing the standard
# library again for each would treble the time of a build and of clang-tidy.
function(tindra_add_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP LINKER_LANGUAGE CXX)
  foreach(folder IN LISTS ARGN)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp)
    foreach(source IN LISTS sources)
      get_filename_component(group ${source} DIRECTORY)
      string(MAKE_C_IDENTIFIER "in_${group}" group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endforeach()
    target_sources(${target} PRIVATE ${sources})
  endforeach()
endfunction()

# Each kernel file includes itself once per instruction set, so it compiles alone, and optimised in every build.
function(tindra_add_kernels target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT TINDRA_SANITIZE)
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O2)
  endif()
  target_sources(${target} PRIVATE ${sources})
endfunction()
