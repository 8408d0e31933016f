#include <cstdlib>

#include "cli/command_line.h"

// Main has flushed its output, and the libraries' static destructors would only cost time.
int main(int argc, char** argv) { std::quick_exit(dtypefix::Main(argc, argv)); }
