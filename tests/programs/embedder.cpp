// A C++ program with its own main() that runs a script in an embedded Python.
// It declares what it needs, so that one object file suits every version.

extern "C" {
void Py_Initialize();
int PyRun_SimpleStringFlags(const char* source, void* flags);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  Py_Initialize();
  return PyRun_SimpleStringFlags(argv[1], nullptr);
}
