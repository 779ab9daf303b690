gpuprof_library(hosts SOURCES hosts.cpp LINKS gpuprof_os)
