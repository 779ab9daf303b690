find_package(OpenSSL REQUIRED)
gpuprof_library(certs SOURCES certs.cpp x509.cpp LINKS gpuprof_hosts OpenSSL::Crypto)
