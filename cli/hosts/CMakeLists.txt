gpuprof_library(hosts SOURCES hostfile.cpp hosts.cpp slurm.cpp LINKS gpuprof_os)
