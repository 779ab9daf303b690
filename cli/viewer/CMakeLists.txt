gpuprof_library(viewer SOURCES html.cpp LINKS gpuprof_print)
