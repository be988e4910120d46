# libtindra_re2.so, through which the engine loads RE2 when a model first needs it. So the engine itself links nothing,
# and runs every other model where RE2 is missing.

include(GNUInstallDirs)
tindra_find_header(TINDRA_RE2_INCLUDE re2/re2.h libre2-dev)
find_package(PkgConfig REQUIRED)
pkg_check_modules(TINDRA_RE2 REQUIRED IMPORTED_TARGET re2)

add_library(tindra_re2 MODULE src/ops/re2_module/module.cpp)
target_include_directories(tindra_re2 PRIVATE src)
target_link_libraries(tindra_re2 PRIVATE PkgConfig::TINDRA_RE2)
add_dependencies(tindra_core tindra_re2)

if(TINDRA_SELF_CONTAINED)
  # The older kind of search path also serves RE2 when it looks for Abseil.
  target_link_options(tindra_re2 PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(tindra_re2 PROPERTIES INSTALL_RPATH $ORIGIN)
  find_library(TINDRA_RE2_FILE re2 REQUIRED)
  tindra_bundle_codecs(${TINDRA_RE2_FILE})
  install(TARGETS tindra_re2 DESTINATION tindra/_libs COMPONENT wheel)
else()
  install(TARGETS tindra_re2 DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
