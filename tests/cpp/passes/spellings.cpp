#include "passes/spellings.hpp"

#include <numbers>

#include "passes/checks.hpp"

namespace tindra::testing {

ValueId spelled_norm(GraphBuilder& g, ValueId x, const NormSpelling& spelling) {
  const auto mean = [&](ValueId of, const Ints& axes) {
    const Attribute keep = int_attribute("keepdims", spelling.keeps_dims ? 1 : 0);
    return spelling.axes_are_inputs ? g.op("ReduceMean", {of, g.ints(axes)}, {keep})
                                    : g.op("ReduceMean", {of}, {keep, {"axes", axes}});
  };
  const ValueId centred = spelling.centres ? g.op("Sub", {x, mean(x, spelling.mean_axes)}) : x;
  const ValueId squared =
      spelling.exponent == 0 ? g.op("Mul", {centred, centred}) : g.op("Pow", {centred, g.scalar(spelling.exponent)});
  const ValueId root = g.op("Sqrt", {g.op("Add", {mean(squared, spelling.variance_axes), g.scalar(0.05F)})});
  if (spelling.division == 0) return g.op("Div", {centred, root});
  return g.op("Mul", {spelling.division == 1 ? g.op("Div", {g.scalar(1), root}) : g.op("Reciprocal", {root}), centred});
}

ValueId spelled_gelu(GraphBuilder& g, ValueId x, int spelling, float error) {
  const auto times = [&](ValueId a, ValueId b) { return g.op("Mul", {a, b}); };
  const auto plus_one = [&](ValueId a) { return g.op("Add", {a, g.scalar(1)}); };
  const ValueId half = g.scalar(0.5F);
  if (spelling < 3) {
    const float root = std::numbers::sqrt2_v<float> + error;
    const ValueId scaled = spelling == 2 ? times(x, g.scalar(1 / root)) : g.op("Div", {x, g.scalar(root)});
    const ValueId gate = plus_one(g.op("Erf", {scaled}));
    return spelling == 0   ? times(times(x, gate), half)
           : spelling == 1 ? times(x, times(half, gate))
                           : times(times(x, half), gate);
  }
  const ValueId slope = g.scalar(0.7978845608F);
  const ValueId bend = g.scalar(0.044715F + error);
  const auto cubic = [&] {
    if (spelling == 3) return times(bend, g.op("Pow", {x, g.scalar(3)}));
    return spelling == 4 ? times(bend, times(x, times(x, x))) : times(times(times(bend, x), x), x);
  };
  const ValueId inner = spelling == 6 ? times(times(x, slope), plus_one(times(times(bend, x), x)))
                                      : times(slope, g.op("Add", {x, cubic()}));
  return times(times(half, x), plus_one(g.op("Tanh", {inner})));
}

ValueId spelled_hard_swish(GraphBuilder& g, ValueId x, int spelling, float error) {
  if (spelling == 0) return g.op("Mul", {x, g.op("HardSigmoid", {x}, {{"alpha", 1.0F / 6 + error}})});
  const ValueId shifted = g.op("Add", {x, g.scalar(3)});
  const ValueId clipped = spelling == 3 ? g.op("Min", {g.op("Relu", {shifted}), g.scalar(6 - error)})
                                        : g.op("Clip", {shifted, g.scalar(0), g.scalar(6 - error)});
  return spelling == 1 ? g.op("Div", {g.op("Mul", {x, clipped}), g.scalar(6)})
                       : g.op("Mul", {x, g.op("Div", {clipped, g.scalar(6)})});
}

}  // namespace tindra::testing
