add_library(gpuprof_top INTERFACE)
