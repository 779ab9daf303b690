add_library(gpuprof_diff INTERFACE)
