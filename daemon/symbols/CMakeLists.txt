gpuprof_library(symbols FOLDERS .
  LINKS gpuprof_os PkgConfig::dw PkgConfig::unwind ZLIB::ZLIB ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS})
