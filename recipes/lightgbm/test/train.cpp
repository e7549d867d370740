// Learns a step function through the C API, on the device given: cpu or cuda.
#include <LightGBM/c_api.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>

static void check(int status) {
  if (status == 0) return;
  std::printf("LightGBM failed: %s\n", LGBM_GetLastError());
  std::exit(1);
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  const std::string parameters =
      std::string("objective=regression learning_rate=0.5 num_threads=2 verbosity=-1 ") +
      "device_type=" + argv[1];

  constexpr int kRows = 200;
  float feature[kRows], label[kRows];
  for (int row = 0; row < kRows; ++row) {
    feature[row] = row % 20;
    label[row] = feature[row] < 10 ? 0 : 1;
  }

  DatasetHandle dataset;
  check(LGBM_DatasetCreateFromMat(feature, C_API_DTYPE_FLOAT32, kRows, 1, 1, parameters.c_str(),
                                  nullptr, &dataset));
  check(LGBM_DatasetSetField(dataset, "label", label, kRows, C_API_DTYPE_FLOAT32));
  BoosterHandle booster;
  check(LGBM_BoosterCreate(dataset, parameters.c_str(), &booster));
  for (int round = 0, finished = 0; round < 10 && !finished; ++round)
    check(LGBM_BoosterUpdateOneIter(booster, &finished));

  double predicted[kRows];
  int64_t count = 0;
  check(LGBM_BoosterPredictForMat(booster, feature, C_API_DTYPE_FLOAT32, kRows, 1, 1,
                                  C_API_PREDICT_NORMAL, 0, -1, "", &count, predicted));
  int right = 0;
  for (int row = 0; row < count; ++row) right += std::fabs(predicted[row] - label[row]) < 0.01;
  std::printf("%d of %d predictions are right\n", right, kRows);

  check(LGBM_BoosterFree(booster));
  check(LGBM_DatasetFree(dataset));
  return right == kRows ? 0 : 1;
}
