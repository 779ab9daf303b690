gpuprof_library(symbols FOLDERS .
  LINKS gpuprof_os gpuprof_worker_proto PkgConfig::dw PkgConfig::unwind
        ZLIB::ZLIB ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS})
