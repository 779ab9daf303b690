gpuprof_library(import SOURCES open.cpp LINKS gpuprof_analysis)
