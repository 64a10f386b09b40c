// What the static library needs of Microsoft's runtime, when the DLL is linked with MinGW's.

// Rust's panics are C++ exceptions on Windows. Their type's description points to the table of methods of
// std::type_info, which only Microsoft's static runtime defines. Catching a panic compares names, and calls no method.
const void *const type_info_methods[1] __asm__("??_7type_info@@6B@") = {0};

// Code for Microsoft's toolchain names this wherever it uses floating point.
int _fltused;
