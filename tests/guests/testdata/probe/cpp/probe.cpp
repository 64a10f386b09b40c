#include "../c/probe.c" // NOLINT(bugprone-suspicious-include): the same game must compile as C++
