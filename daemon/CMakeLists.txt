foreach(folder symbols sampler gpu service server)
  add_subdirectory(${folder})
endforeach()

add_executable(gpuprofd main.cpp)
target_link_libraries(gpuprofd PRIVATE gpuprof_server CLI11::CLI11)
