// Something for a compiler to work on.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

std::map<std::string, std::vector<int>> sorted(std::map<std::string, std::vector<int>> lists) {
    for (auto &[name, list] : lists) std::stable_sort(list.begin(), list.end());
    return lists;
}
