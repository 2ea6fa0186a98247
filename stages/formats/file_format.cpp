#include "stages/formats/file_format.h"

#include <map>

#include "stages/formats/input_file.h"

namespace framewire {

FileFormat format_of_extension(const std::string& extension) {
  using enum FileFormat;
  static const std::map<std::string, FileFormat> formats{
      {".npy", npy},  {".tif", tiff},         {".tiff", tiff},        {".btf", tiff},   {".tf8", tiff},
      {".h5", hdf5},  {".hdf5", hdf5},        {".hdf", hdf5},         {".he5", hdf5},   {".nxs", hdf5},
      {".nx", hdf5},  {".nx5", hdf5},         {".nexus", hdf5},       {".cxi", hdf5},   {".mrc", mrc},
      {".mrcs", mrc}, {".map", mrc},          {".st", mrc},           {".ali", mrc},    {".ccp4", mrc},
      {".rec", mrc},  {".sigmf-meta", sigmf}, {".sigmf-data", sigmf}, {".sigmf", sigmf}};
  const auto found = formats.find(extension);
  return found == formats.end() ? raw : found->second;
}

FileFormat format_named_by(const std::filesystem::path& path) {
  using enum FileFormat;
  static const std::map<std::string, FileFormat> formats{{".stk", tiff}, {".ome", tiff}, {".cbf", cbf},
                                                         {".edf", edf},  {".wav", wav},  {".rf64", wav}};
  const std::string extension = extension_of(path);
  if (extension == ".gz") {
    const FileFormat packed = format_named_by(path.stem());
    return packed == cbf || packed == edf || packed == mrc ? packed : raw;
  }
  const auto found = formats.find(extension);
  return found == formats.end() ? format_of_extension(extension) : found->second;
}

}  // namespace framewire
