SELECT *
FROM hotels
ORDER BY hotel
