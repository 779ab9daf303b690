gpuprof_library(worker
  SOURCES channel.cpp child.cpp confinement.cpp downloader.cpp downloads.cpp entry.cpp fields.cpp
          message.cpp remote_symbolizer.cpp responder.cpp
  LINKS gpuprof_native ${CMAKE_DL_LIBS})
