find_package(OpenSSL REQUIRED)

gpuprof_library(fleet
  SOURCES daemons.cpp gathering.cpp reaching.cpp
  LINKS gpuprof_hosts gpuprof_live OpenSSL::Crypto)
