#include "stages/formats/file_format.h"

#include <map>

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

}  // namespace framewire
