#pragma once

namespace apr::cuda {

// What each of the faulty kernels takes.
struct Probe {
  float* values;
  int index;
};

}  // namespace apr::cuda
