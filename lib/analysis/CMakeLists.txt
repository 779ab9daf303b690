gpuprof_library(analysis SOURCES diagnosis.cpp FOLDERS query evidence time memory usage devices deadlocks collectives ranks alarms LINKS gpuprof_profile)
gpuprof_library(diff FOLDERS diff LINKS gpuprof_analysis)
