# What only gpuprofd needs, and not the service that the CLI hosts.
gpuprof_library(server SOURCES listener.cpp LINKS gpuprof_service)
