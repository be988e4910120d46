# Coverage guides the fuzzers through everything but the kernels, whose loops would only slow them down.
target_compile_options(tindra_core PRIVATE -fsanitize=fuzzer-no-link)
set_property(SOURCE ${PROJECT_BINARY_DIR}/CMakeFiles/tindra_tools.dir/Unity/unity_in_src_formats_tensor_files_cxx.cxx
             TARGET_DIRECTORY tindra_tools APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)

foreach(reader onnx compiled arrays)
  add_executable(fuzz_${reader} ${reader}.cpp harness.cpp)
  target_link_libraries(fuzz_${reader} PRIVATE tindra_tools)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer -Wl,--allow-multiple-definition)
  file(GLOB findings CONFIGURE_DEPENDS findings/${reader}/*)
  if(findings)
    add_test(NAME findings_${reader} COMMAND fuzz_${reader} -timeout=60 ${findings})
  endif()
endforeach()
