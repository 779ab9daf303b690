
gpuprof_library(import
  SOURCES backward_waits.cpp elements.cpp event_parser.cpp input.cpp json_stream.cpp json_text.cpp names.cpp
          nesting.cpp open.cpp own_export.cpp times.cpp trace_loader.cpp trace_reader.cpp
  LINKS gpuprof_analysis simdjson::simdjson Threads::Threads ZLIB::ZLIB)
