#include <array>
#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.hpp"
#include "base/text.hpp"
#include "command.hpp"
#include "tools/upscale/upscale.hpp"

namespace tindra::cli {
namespace {

class UpscaleCommand : public Command {
 public:
  void declare(Options& options) override {
    options.argument("IMAGE", input_, "A PNG, JPEG, WebP, BMP or TIFF file");
    options.model("-m,--model", "MODEL", model_, "A super-resolution model (default: the built-in 3x model)");
    options.output("-o,--output", "OUT", OutputKind::kPicture, output_,
                   "The .png or .jpg to write (default: such as photo_3x.jpg, here)");
    options.flag("--compare", compare_, "Write bicubic (left) beside the model's result (right)");
    options.flag("--score", score_, "Shrink the picture first, and report the PSNR of the model and of bicubic");
    options.integer(
        "--tile", tile_, 0, 65536,
        "Side of a tile, if the model leaves it open; 0 for no tiles (default: 0 if memory allows, or 256)");
    options.session(session_options_);
    options.json(json_);
  }

  ExitStatus run() override {
    settings_.threads = session_options_.threads;
    const Image original = read_image(input_);
    const UpscaleModel model = open_model();
    const int scale = model.scale();
    const Image small = score_ ? shrink(original, scale) : original;
    prepare_output(small, scale);
    if (tile_ != kNotGiven) {
      settings_.tile = tile_;
    } else if (model.takes_whole(small.height(), small.width(), session_options_.memory_limit)) {
      settings_.tile = 0;
    }

    const auto start = std::chrono::steady_clock::now();
    const Upscaled large = upscale_with_progress(small, model);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

    Json report{{"output", output_.string()},     {"width", large.image.width()},
                {"height", large.image.height()}, {"scale", scale},
                {"tiles", large.tiles},           {"faded", large.faded},
                {"upscale_ms", time.count()}};
    std::string text = fmt::format("Enlarged {} x {} to {} x {} in {:.1f} ms", small.width(), small.height(),
                                   large.image.width(), large.image.height(), time.count());
    if (large.tiles > 1) text += fmt::format(", in {} {}tiles", large.tiles, large.faded ? "cross-faded " : "");

    std::optional<Image> bicubic;
    if (compare_ || score_) bicubic = enlarge_bicubic(small, scale, settings_.threads);
    if (score_) {
      const Image truth = crop(original, 0, 0, large.image.width(), large.image.height());
      const double ours = luma_psnr(large.image, truth);
      const double theirs = luma_psnr(*bicubic, truth);
      report["psnr_model"] = ours;
      report["psnr_bicubic"] = theirs;
      text += fmt::format("\nPSNR against the original: model {:.2f} dB, bicubic {:.2f} dB ({:+.2f} dB)", ours, theirs,
                          ours == theirs ? 0 : ours - theirs);
    }
    write_image(output_, compare_ ? side_by_side(*bicubic, large.image) : large.image);
    text += fmt::format("\nWrote {}{}", printable(output_.string()), compare_ ? " (left: bicubic, right: model)" : "");
    json_ ? print_json(report) : print(text);
    return ExitStatus::kDone;
  }

 private:
  UpscaleModel open_model() const {
    const ModelSource source = model_.empty() ? ModelSource(default_upscale_model(), nullptr) : ModelSource(model_);
    const Session session = open_and_warn(source, session_options_);
    return with_context([&] { return model_label(); }, [&] { return UpscaleModel(session); });
  }

  std::string model_label() const { return model_.empty() ? "the built-in model" : model_.string(); }

  Image shrink(const Image& image, int scale) const {
    const std::int64_t width = image.width() / scale;
    const std::int64_t height = image.height() / scale;
    TINDRA_REQUIRE(width > 0 && height > 0, kInvalidArgument, "{}: {} x {} pixels is too small to shrink {} times",
                   input_.string(), image.width(), image.height(), scale);
    return resize(crop(image, 0, 0, width * scale, height * scale), width, height, Threads(settings_.threads));
  }

  // Finds any problem with the output now, rather than after minutes of work.
  void prepare_output(const Image& small, int scale) {
    if (output_.empty()) {
      output_ = fmt::format("{}_{}x{}", input_.stem().string(), scale,
                            has_image_extension(input_) ? input_.extension().string() : ".png");
      require_safe_outputs(std::array{Output{OutputKind::kPicture, output_}}, {{input_, model_}});
    }
    require_writable(output_, small.width() * scale * (compare_ ? 2 : 1), small.height() * scale);
    if (small.has_alpha() && image_format_for(output_) == ImageFormat::kJpeg) {
      print_warning("JPEG has no transparency, so the picture is laid over white. Write a .png to keep it");
    }
  }

  Upscaled upscale_with_progress(const Image& small, const UpscaleModel& model) const {
    Upscaled large = with_context([&] { return model_label(); },
                                  [&] {
                                    ProgressBar bar("Upscaling");
                                    UpscaleOptions settings = settings_;
                                    settings.on_progress = [&](double fraction_done) { bar.update(fraction_done); };
                                    return upscale(small, model, settings);
                                  });
    if (!model.resembles_input()) {
      print_warning(
          "the model's output does not resemble its input. It may be untrained, or expect other values than 0 to 1, 0 "
          "to 255 or -1 to 1");
    }
    return large;
  }

  std::filesystem::path input_;
  std::filesystem::path model_;
  std::filesystem::path output_;
  SessionOptions session_options_;
  static constexpr std::int64_t kNotGiven = -1;
  std::int64_t tile_ = kNotGiven;
  UpscaleOptions settings_;
  bool compare_ = false;
  bool score_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_upscale_command() { return std::make_unique<UpscaleCommand>(); }

}  // namespace tindra::cli
