# The cuda back end. It needs no toolkit: NVIDIA's libraries are loaded, and its kernels compiled, at run time.

if(TINDRA_BUILD_CUDA)
  tindra_add_folders(tindra_core src/backends/cuda EXCEPT /absent/)
  tindra_embed(tindra_core cuda_device_functions src/backends/cuda/device_functions.cuh)
  target_link_libraries(tindra_core PUBLIC ${CMAKE_DL_LIBS})
else()
  tindra_add_folders(tindra_core src/backends/cuda/absent)
endif()
