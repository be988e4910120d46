// The commands, in the order that the help lists them. NAME_command.cpp defines make_NAME_command().
TINDRA_COMMAND(run, "Run a model and summarise or save its outputs")
TINDRA_COMMAND(upscale, "Enlarge a photo with a super-resolution model")
TINDRA_COMMAND(inspect, "Show a model's inputs, outputs, operators and size")
TINDRA_COMMAND(check, "List every problem of a model, each with its node")
TINDRA_COMMAND(optimize, "Simplify a model and write it as standard ONNX")
TINDRA_COMMAND(extract, "Write the part of a model between named tensors")
TINDRA_COMMAND(compile, "Save a model ready to run, as a .tindra file that opens at once")
TINDRA_COMMAND(bench, "Time a model, compare several, or profile each step")
