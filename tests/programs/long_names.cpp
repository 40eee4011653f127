/* parse, validate and emit take 60, 30 and 10%. Their names differ only after 1,024 characters,
 * and so do those of the two instances of parse, which take 40 and 20%. */
#include "workload.h"

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

using Names = std::unordered_map<std::string, std::vector<std::string>>;
template <class Key>
using Index = std::map<std::string, std::vector<std::tuple<std::string, Names, std::map<Key, std::string>>>>;

namespace engine {
template <class In, class Out> struct Pipeline {
    FRAME void parse(int tenths) { SPIN(tenths * 100000); }
    FRAME void validate() { SPIN(300000); }
    FRAME void emit() { SPIN(100000); }
};
}

int main(int, char **argv) {
    engine::Pipeline<Index<int>, Index<int>> first;
    engine::Pipeline<Index<int>, Index<long>> second;
    begin(argv);
    while (used_ns() < budget_ns) first.parse(4), second.parse(2), first.validate(), first.emit();
    return finish();
}
