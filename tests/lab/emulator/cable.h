// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>

#include "emulator/port.h"

namespace lab::emulator {

// A cable that stays in one port of host A. Trains the link and bonds its wire lanes.
class Cable {
  public:
    explicit Cable(Port& near) : near_(near) {}

    void plug(Port& far);
    void unplug();
    bool is_in(const Port& far) const { return far_ == &far; }
    // Follows the two routers, and returns when training ends.
    Time advance(Time now);
    std::string describe() const;

  private:
    bool is_up() const { return near_.peer != nullptr; }
    void drop_link();
    void bond();

    Port& near_;
    Port* far_ = nullptr;
    Time trained_at_ = kNever;
    bool bonded_ = false;
};

}  // namespace lab::emulator
