// Equal-area coordinates of a direction: its azimuth, from -pi to pi, and its height, which is y.
// An azimuth of zero looks along -z, and one of pi / 2 along +x.

float3 directionAt(float2 place)
{
    let radius = sqrt(max((1 - place.y) * (1 + place.y), 0));
    return float3(radius * sin(place.x), place.y, -radius * cos(place.x));
}

/// `direction` may have any length.
float2 placeOf(float3 direction)
{
    return float2(atan2(direction.x, -direction.z), clamp(direction.y / length(direction), -1, 1));
}
