#pragma once

namespace framewire {

inline constexpr int kHttpOk = 200;
inline constexpr int kHttpBadRequest = 400;
inline constexpr int kHttpUnauthorized = 401;
inline constexpr int kHttpForbidden = 403;
inline constexpr int kHttpNotFound = 404;
inline constexpr int kHttpNotAllowed = 405;
inline constexpr int kHttpConflict = 409;
inline constexpr int kHttpUnavailable = 503;

}  // namespace framewire
