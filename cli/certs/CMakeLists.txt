gpuprof_library(certs SOURCES certs.cpp LINKS gpuprof_os)
