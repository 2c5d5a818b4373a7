// SPDX-License-Identifier: GPL-2.0
// A socket that takes one line of words per connection and answers with text.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "common/event_loop.h"
#include "common/text.h"

namespace lab {

class CommandServer {
  public:
    // An exception from the handler is thrown again in the client.
    using Handler = std::function<std::string(const Words&)>;
    CommandServer(EventLoop& loop, const std::string& path, Handler handler);

  private:
    struct Client {
        Fd socket;
        std::string line;
    };
    void serve(int fd);
    std::string answer(const std::string& line);

    EventLoop& loop_;
    Fd listener_;
    Handler handler_;
    std::map<int, Client> clients_;
};

std::string send_command(const std::string& path, const std::string& line);

}  // namespace lab
