/* Enlarges a grey square. usage: upscale_c models/upscale/upscale3x.onnx */

#include <stdio.h>
#include <tindra/tindra.h>

int main(int argc, char** argv) {
  const int64_t shape[] = {1, 1, 16, 16};
  float pixels[256];
  tindra_session* session = NULL;
  tindra_tensor* input = NULL;
  tindra_tensor* output = NULL;
  if (argc != 2) return 2;
  for (int i = 0; i < 256; ++i) pixels[i] = 0.5F;

  tindra_status status = tindra_session_open(argv[1], NULL, &session);
  if (status == TINDRA_OK) status = tindra_tensor_borrow(TINDRA_FLOAT32, shape, 4, pixels, sizeof pixels, &input);
  if (status == TINDRA_OK)
    status = tindra_session_run(session, &tindra_session_input(session, 0)->name, &input, 1, NULL, &output, 1);

  if (status == TINDRA_OK) {
    const float* values = tindra_tensor_data(output);
    const int64_t* sizes = tindra_tensor_shape(output);
    double sum = 0;
    for (size_t i = 0; i < tindra_tensor_count(output); ++i) sum += values[i];
    printf("%d x %d, mean %g\n", (int)sizes[2], (int)sizes[3], sum / (double)tindra_tensor_count(output));
  } else {
    fprintf(stderr, "%s\n", tindra_last_error());
  }
  tindra_tensor_free(output);
  tindra_tensor_free(input);
  tindra_session_free(session);
  return status == TINDRA_OK ? 0 : 1;
}
