/* SPDX-License-Identifier: MIT */
/* The sizes of a model's open dimensions, which the vendor's compiler would have built in. */
#ifndef VACCEL_QAIC_SPECIALIZATIONS_HPP
#define VACCEL_QAIC_SPECIALIZATIONS_HPP

#include <charconv>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <map>
#include <utility>
#include <vector>

namespace qaic::rt::detail {

/* The text that is given for each symbol, such as "seq_len". */
using Symbols = std::map<std::string, std::string>;

/* A symbol that is not given is 1. */
inline int64_t sizeOf(const Symbols &symbols, const char *name)
{
	auto found = name ? symbols.find(name) : symbols.end();
	uint32_t size = 0;

	if (found == symbols.end())
		return 1;
	const char *first = found->second.data(), *last = first + found->second.size();

	if (std::from_chars(first, last, size).ptr != last || !size)
		throw std::runtime_error("Qpc: the symbol " + found->first + " cannot be \"" +
					 found->second + "\"");
	return size;
}

/*
 * The innermost objects of a JSON file. In both of the vendor's formats, those are the symbols of
 * each specialization. A header that programs include can ask for no JSON library.
 */
inline std::vector<Symbols> parseSpecializations(const std::filesystem::path &path)
{
	std::ifstream file(path);
	std::vector<Symbols> result;
	std::string key, text;
	Symbols symbols;
	bool innermost = false;
	int depth = 0;

	for (char next; file >> next;) {
		if (next == '"') {
			file.unget() >> std::quoted(text);
		} else if (next == ':') {
			key = std::exchange(text, {});
		} else if (next == '{') {
			symbols.clear();
			innermost = depth++ > 0;
		} else if (next == ',' || next == '}') {
			symbols[std::exchange(key, {})] = std::exchange(text, {});
			if (next == '}' && std::exchange(innermost, false))
				result.push_back(symbols);
			depth -= next == '}';
		} else if (next != '[' && next != ']') {
			text += next;
		}
	}
	if (depth || result.empty())
		throw std::runtime_error("Qpc: " + path.string() +
					 " is no list of specializations");
	return result;
}

/* From the QPC's directory, or from the one above, where efficient-transformers writes them. */
inline std::vector<Symbols> findSpecializations(std::filesystem::path qpc)
{
	if (!std::filesystem::is_directory(qpc))
		qpc = qpc.parent_path();
	for (const char *name : { "specializations.json", "../specializations.json" })
		if (std::filesystem::exists(qpc / name))
			return parseSpecializations(qpc / name);
	return {};
}

} // namespace qaic::rt::detail

#endif
