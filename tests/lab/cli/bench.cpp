// SPDX-License-Identifier: GPL-2.0
#include "cli/bench.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <stdexcept>

#include "cli/report.h"

namespace lab::cli {
namespace {

class Run {
  public:
    Run(Options options, Results& results) : options_(std::move(options)), results_(results) {}

    // Measures that need another kernel come last, so that the round boots it only once.
    void take_round() {
        std::set<std::string> kernels;
        for (const Measure& measure : results_.measures) {
            kernels.insert(measure.kernel);
        }
        for (const std::string& kernel : kernels) {
            for (const Transport& transport : results_.transports) {
                std::vector<const Measure*> left;
                for (const Measure& measure : results_.measures) {
                    if (measure.kernel == kernel && measure.suits(transport.name)) {
                        left.push_back(&measure);
                    }
                }
                while (!left.empty()) {
                    measure_transport(transport, left);
                }
            }
        }
    }

    Words failures;

  private:
    // Takes measures off `left`, until it is empty or one has left the lab unfit for the next.
    void measure_transport(const Transport& transport, std::vector<const Measure*>& left) {
        bool fit = true;
        try {
            boot(left.front()->kernel);
            Testbed testbed(*lab_, transport);
            note(transport.name, "is up");
            while (fit && !left.empty()) {
                const Measure& measure = *left.front();
                left.erase(left.begin());
                const bool taken = take(measure, testbed);
                lab_->control("clear-faults");
                fit = taken || (kernels_are_healthy(transport) && testbed.is_connected());
            }
            if (fit) {
                transport.down(*lab_);
                fit = kernels_are_healthy(transport);
            }
        } catch (const std::exception& error) {
            fail(transport.name, error.what());
            if (lab_ && lab_->is_running()) {
                kernels_are_healthy(transport);
            }
            left.clear();
            fit = false;
        }
        if (!fit) {
            lab_.reset();
        }
    }

    void boot(const std::string& kernel) {
        Options options = options_;
        if (!kernel.empty()) {
            options.kernel = options.kernel_b = kernel;
        }
        if (lab_ && options.arguments() == booted_) {
            return;
        }
        booted_ = options.arguments();
        lab_.emplace("bench", options);
    }

    bool take(const Measure& measure, Testbed& testbed) {
        const std::string& transport = testbed.transport;
        testbed.counts.reset();
        try {
            const Measure::Values values = measure.run(testbed);
            if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
                throw std::runtime_error("a count that it divides by is zero");
            }
            Words shown;
            for (size_t i = 0; i < values.size(); ++i) {
                const Figure& figure = measure.figures.at(i);
                results_.values[{figure.name, transport}].push_back(values[i]);
                shown.push_back(number(values[i]) + " " + figure.unit);
            }
            if (testbed.counts) {
                results_.counts[{measure.name, transport}].push_back(*testbed.counts);
            }
            note(transport, fmt::format("{:16}{}", measure.name, join(shown, ", ")));
            return true;
        } catch (const std::exception& error) {
            fail(transport, measure.name + ": " + error.what());
            return false;
        }
    }

    bool kernels_are_healthy(const Transport& transport) {
        const std::string problems = lab_->take_problems();
        if (!problems.empty()) {
            fail(transport.name, problems);
        }
        return problems.empty();
    }

    void fail(const std::string& transport, const std::string& why) {
        note(transport, "FAILED: " + why);
        failures.push_back(transport + ": " + why.substr(0, why.find('\n')));
    }

    void note(const std::string& transport, const std::string& text) const {
        fmt::print(stderr, "{:5.0f} s  {:9}{}\n",
                   std::chrono::duration<double>(Clock::now() - start_).count(), transport, text);
    }

    Options options_;
    Results& results_;
    std::optional<Lab> lab_;
    Words booted_;
    Time start_ = Clock::now();
};

}  // namespace

void bench(const Options& options, const BenchOptions& choice) {
    if (options.cables != "one" || options.loss != 0 || !options.controller) {
        throw std::runtime_error(
            "the benchmark needs one cable that loses nothing; leave out --cables, --loss "
            "and --no-controller");
    }
    Results results{.options = options,
                    .rounds = choice.rounds,
                    .transports = choose_transports(choice.transports, choice.outside),
                    .measures = choose_measures(choice.only)};
    std::erase_if(results.measures, [&](const Measure& measure) {
        return std::ranges::none_of(results.transports,
                                    [&](const Transport& t) { return measure.suits(t.name); });
    });
    if (results.measures.empty()) {
        throw std::runtime_error("none of those measures runs over those transports");
    }
    if (!choice.write.empty()) {
        check_page(choice.write);
    }

    Words failures;
    {
        Run run(options, results);
        for (unsigned round = 1; round <= choice.rounds; ++round) {
            fmt::print(stderr, "Round {} of {} (emulated)\n", round, choice.rounds);
            run.take_round();
        }
        failures = run.failures;
    }

    fmt::print("\n{}\n{}", tables(results), counts_table(results));
    if (!choice.write.empty()) {
        write_page(choice.write, results);
    }
    if (!failures.empty()) {
        throw std::runtime_error("these failed; the details are above:\n" + join(failures, "\n"));
    }
}

}  // namespace lab::cli
