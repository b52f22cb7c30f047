@echo off
rem Put your own pool, wallet and rig name in the next lines, save this file, and double-click it.
rem docs\coins.md has the algorithm of each coin.
set "ALGO=kawpow"
set "POOL=stratum+tcp://pool.example:3333"
set "WALLET=YOUR_WALLET"
set "WORKER=rig1"

if "%WALLET:~0,5%"=="YOUR_" (
    echo Open this file in Notepad, and put your own pool and wallet in it first.
    pause
    exit /b 2
)

cd /d "%~dp0"
warpick.exe -a "%ALGO%" -o "%POOL%" -u "%WALLET%" -w "%WORKER%" %*
set "STATUS=%ERRORLEVEL%"
rem Keeps the window open, so that an error can be read.
if not "%STATUS%"=="0" pause
exit /b %STATUS%
